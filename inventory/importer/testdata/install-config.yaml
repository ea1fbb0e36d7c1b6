apiVersion: v1
baseDomain: example.net
metadata:
  name: ocp
controlPlane: {name: master, replicas: 3}
compute:
  - {name: worker, replicas: 2}
platform:
  baremetal:
    apiVIPs: [198.51.100.5]
    ingressVIPs: [198.51.100.6]
    hosts:
      - name: master-0
        role: master
        bootMACAddress: 00:00:5e:00:53:10
        bmc: &dell
          address: idrac-virtualmedia://192.0.2.10/redfish/v1/Systems/System.Embedded.1
          username: root
          password: hunter2-dell
          disableCertificateVerification: True
        rootDeviceHints: {deviceName: /dev/sda}
      - name: master-1
        role: master
        bmc:
          <<: *dell
          address: idrac-virtualmedia://192.0.2.11/redfish/v1/Systems/System.Embedded.1
      - name: master-2
        role: master
        bmc:
          <<: *dell
          address: idrac-virtualmedia://192.0.2.12/redfish/v1/Systems/System.Embedded.1
          username: installer
      - name: worker-0
        role: worker
        bmc:
          address: ipmi://192.0.2.20
          username: ADMIN
          password: hunter2-other
      - name: 007
        bmc:
          address: ipmi://192.0.2.21
          username: ADMIN
          password: hunter2-third
pullSecret: '{"auths":{"registry.example.net":{"auth":"hunter2-pull"}}}'
