apiVersion: memql.io/v1alpha1
kind: Pipeline
metadata:
  name: hello
spec:
  pipeline:
    image: quay.io/buildah/stable
    stages:
      - name: build
        steps:
          - name: image
            run: |
              mkdir context
              echo "Hello from $MEMQL_VERSION" > context/hello.txt
              printf 'FROM scratch\nCOPY hello.txt /\n' > context/Containerfile
              buildah --root "$PWD/store" --runroot "$PWD/run" --storage-driver vfs \
                build --isolation chroot --tag oci-archive:hello.tar context
            artifacts: [hello.tar]
