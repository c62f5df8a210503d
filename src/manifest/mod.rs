//! Job files to objects, and objects to YAML. No I/O and no clock.
