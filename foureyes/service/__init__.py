"""The use cases, a folder for each subject. The modules here are what the subjects share.

Adapters call nothing else: `Service` is their way in, and `terms` has the types that they pass.
"""
