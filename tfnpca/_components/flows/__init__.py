"""Components from a `NeuralPCAFlow`: the paper's recipe, or a flow that the user chose."""
