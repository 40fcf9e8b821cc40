"""A policy as an ONNX model, translated from the trace of the code that decides."""
