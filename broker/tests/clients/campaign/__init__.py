"""The fault campaign, which `.ci/run campaign` runs in namespaces of its own."""
