"""The Kubernetes operator: turns Bundles and Connectors into a program and its workloads."""
