# For credentials of the form {secret: namespace/name}, on top of nodepower.yaml.
# Put the Role and its binding in the namespace of those Secrets, and list them
# under resourceNames if it holds others.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodepower-secrets
  namespace: nodepower
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodepower-secrets
  namespace: nodepower
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodepower-secrets}
subjects:
  - {kind: ServiceAccount, name: nodepower, namespace: nodepower}
