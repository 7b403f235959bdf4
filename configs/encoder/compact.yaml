# @package _global_
# iSEE with slots that are born and merged, on the foreground alone. It is the default.
perception: {form: compact}
