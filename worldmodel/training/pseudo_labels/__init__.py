"""Labels for the foreground network that come from motion and from copy-paste augmentation."""
