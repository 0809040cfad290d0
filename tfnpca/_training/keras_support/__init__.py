"""What `NeuralPCAFlow` needs to be a Keras model, apart from the paper's method itself.

parameters   its variables, which Keras cannot find in a TFP bijector by itself
steps        its loss and gradients on one of Keras's batches
fitting      its metrics, its update over replicas, and its callback after each epoch
data         its own passes over the data
config       its flow as JSON, for a `.keras` file
"""
