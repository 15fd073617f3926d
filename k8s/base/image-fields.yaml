# Lets an overlay's `images` change the images that settings.yaml names.
images:
  - {kind: ConfigMap, path: data/image}
  - {kind: ConfigMap, path: data/gpuImage}
