-- Changes to types and tables since 0.1.0.

