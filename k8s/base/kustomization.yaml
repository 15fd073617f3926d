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
  - admin.yaml
  - protection.yaml
  - ../../serving
patches:
  # What holds the store outlives the overlay. protection.yaml acts on the label.
  - target: {kind: Namespace|PersistentVolumeClaim}
    patch: |
      apiVersion: v1
      kind: Any
      metadata:
        name: any
        labels:
          tfleet/keep: "true"
        annotations:
          argocd.argoproj.io/sync-options: Prune=false,Delete=false
          kustomize.toolkit.fluxcd.io/prune: disabled
configurations:
  - image-fields.yaml
