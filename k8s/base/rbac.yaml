# Workers, servers and toolboxes run as this account, which may do nothing. Give both accounts your
# registry's imagePullSecrets.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tfleet
automountServiceAccountToken: false
---
# A training's driver starts and watches its workers. The admin pod runs as this account too.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tfleet-driver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tfleet-driver
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]} # to fail a pod whose node is lost
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [tfleet-canary], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [tfleet], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [create]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tfleet-driver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tfleet-driver}
subjects:
  - {kind: ServiceAccount, name: tfleet-driver}
---
# Bind this to the people and pipelines that use `tfleet cluster`, or kubectl with k8s/jobs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tfleet-submitter
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods, events], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [services], verbs: [get]}
  # Only `create`: with `patch` or `delete`, a submitter could replace the settings.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [tfleet-canary], verbs: [get, patch]}
