"""The environment protocol and its bridges to Gymnasium."""
