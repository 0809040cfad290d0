"""Each recipe builds its layers, picks its loss terms and runs its stages."""
