"""What `tfnpca.plot` draws, and the results that it draws from. It needs no TensorFlow."""
