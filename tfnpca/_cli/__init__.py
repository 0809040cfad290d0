"""The commands. They may change the whole process, so the library never imports them."""
