#!/bin/sh
# Creates a kind cluster whose nodes share one folder as the store, and loads the CPU image into it.
# `make kind-up` runs this, and then applies the overlay beside it.
set -eu
image=$1 engine=$2 name=$KIND_CLUSTER_NAME folder=${KIND_FOLDER:-$PWD/build/kind}

# The pods' user must write to the store, so the folder above it keeps this machine's other users out.
mkdir -p "$folder/store"
chmod 700 "$folder"
chmod 777 "$folder/store"
mounts="extraMounts: [{hostPath: '$folder/store', containerPath: /var/lib/tfleet-store}]"
kind get clusters | grep -qx "$name" || kind create cluster --name "$name" --wait 2m --config - <<END
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - {role: control-plane, image: "kindest/node:v1.34.0", $mounts}
  - {role: worker, image: "kindest/node:v1.34.0", $mounts}
  - {role: worker, image: "kindest/node:v1.34.0", $mounts}
END

trap 'rm -f "$folder/image.tar"' EXIT
"$engine" save --output "$folder/image.tar" "$image"
kind load image-archive --name "$name" "$folder/image.tar"
