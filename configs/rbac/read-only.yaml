# Enough for "nodepower status", bound to the ServiceAccount nodepower/nodepower-read-only.
apiVersion: v1
kind: Namespace
metadata:
  name: nodepower
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodepower-read-only
  namespace: nodepower
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodepower-read-only
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodepower-read-only
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepower-read-only}
subjects:
  - {kind: ServiceAccount, name: nodepower-read-only, namespace: nodepower}
