"""The linear autoencoder of `PCAAutoencoder`, which learns PCA's axes by gradient descent.

descent     trains it
gradient    its loss, and one epoch, as TensorFlow graphs
projection  the fitted model, which applies without TensorFlow
network     the same model for Keras
"""
