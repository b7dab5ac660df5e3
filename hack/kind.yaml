# Two nodes that both take pods, as hack/local-cluster gives.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: memql
nodes:
  - role: control-plane
    kubeadmConfigPatches:
      - |
        kind: InitConfiguration
        nodeRegistration:
          taints: []
  - role: worker
