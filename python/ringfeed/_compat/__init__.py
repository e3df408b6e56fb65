"""All that touches another library's private names, with a module for each library.

When a new release of one breaks ringfeed, look here first. Of ringfeed's, these modules import only the errors.
"""
