-- Changes to the wrapper, event triggers, policies and predefined roles since 0.1.0.

