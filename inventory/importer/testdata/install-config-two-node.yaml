apiVersion: v1
baseDomain: example.net
metadata: {name: edge}
controlPlane:
  name: master
  replicas: 2
  fencing:
    credentials:
      - {hostname: edge-0, address: "https://192.0.2.10/redfish/v1/Systems/1", username: ops, password: hunter2, certificateVerification: Disabled}
      - {hostname: edge-1, address: "https://192.0.2.11/redfish/v1/Systems/1", username: ops, password: hunter2}
platform: {none: {}}
