# The least that Foredeck needs in one namespace: kubectl apply --namespace agents --filename rbac.yaml
#
# Whoever may create pods in a namespace can read its Secrets through them, so give agents a namespace of their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: foredeck
rules:
  - apiGroups: [""]
    resources: [pods]
    # `list` is only for `foredeck gc`.
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create]
---
# For `kubectl create token foredeck`. To use your own login instead, name it under `subjects` below.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: foredeck
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: foredeck
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: foredeck
subjects:
  - kind: ServiceAccount
    name: foredeck
