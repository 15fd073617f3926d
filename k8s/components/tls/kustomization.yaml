# The front door takes only TLS, with the certificate in the Secret tfleet-tls.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: tfleet-door}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: TLS, value: /etc/tfleet/tls/door.pem}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/tfleet/tls, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value:
          name: tls
          secret:
            secretName: tfleet-tls
            items: [{key: tls.crt, path: door.pem}, {key: tls.key, path: door.pem.key}]
