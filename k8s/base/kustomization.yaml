# Everything tfleet needs in a cluster. Apply one of ../overlays, or an overlay of your own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tfleet
resources:
  - namespace.yaml
  - settings.yaml
  - storage.yaml
  - rbac.yaml
  - network.yaml
  - ../../serving
configurations:
  - image-fields.yaml
