"""Writing a model, and opening one.

    description.py   a model as JSON and named arrays, which a folder and a pickle both hold
    manifest.py      a folder's JSON file, with the checksums of its other files
    saved_model.py   writes the folder, whose SavedModel `serving.py` builds
    onnx_file.py     writes one method as an ONNX graph
    legacy/          opens formats 1 to 3

Opening a model needs no TensorFlow, unless it has a flow that only TensorFlow runs.
"""
