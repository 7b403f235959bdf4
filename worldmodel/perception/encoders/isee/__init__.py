"""The default iSEE encoder, whose slots are born and merged on the foreground."""
