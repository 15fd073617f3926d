# Refuses to delete the store's claim, or the namespace around it. `kubectl delete -k` comes to those
# before it comes to this policy, so it removes everything else and leaves the store.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tfleet-keep
spec:
  matchConstraints:
    objectSelector:
      matchLabels: {tfleet/keep: "true"}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [namespaces, persistentvolumeclaims, persistentvolumes]
  validations:
    - expression: "false"
      reason: Forbidden
      message: It holds tfleet's models and data. To delete them too, first remove its label tfleet/keep.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tfleet-keep
spec:
  policyName: tfleet-keep
  validationActions: [Deny]
