# As ../tls, and each client must send a token whose SHA-256 is in the Secret tfleet-tokens.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../tls
patches:
  - target: {kind: Deployment, name: tfleet-door}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: TOKENS, value: /etc/tfleet/tokens/tokens}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: tokens, mountPath: /etc/tfleet/tokens, readOnly: true}
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: tokens, secret: {secretName: tfleet-tokens}}}
