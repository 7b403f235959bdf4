"""MuJoCo scenes and their renderer."""
