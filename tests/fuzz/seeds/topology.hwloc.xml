<?xml version="1.0"?>
<topology><object type="Machine" cpuset="0xff" allowed_cpuset="0x7f">
 <object type="Package" cpuset="0x0f"><object type="NUMANode" os_index="0" cpuset="0x0f"/>
  <object type="Core" cpuset="0x03"><object type="PU" cpuset="0x01"/></object>
  <object type="Bridge"><object type="Bridge">
   <object type="PCIDev" pci_busid="0000:01:00.0" pci_type="0302 [10de:2335]">
    <object type="OSDev" osdev_type="1"><info name="NVIDIAUUID" value="GPU-a1"/></object></object>
   <object type="PCIDev" pci_busid="0000:02:00.0" pci_type="0207 [15b3:1021]" pci_link_speed="31.5">
    <object type="OSDev" name="mlx5_0" osdev_type="3"><info name="Port1State" value="4"/></object></object>
  </object></object></object>
 <object type="Package" cpuset="0xf0"><object type="NUMANode" os_index="1" cpuset="0xf0"/>
  <object type="PCIDev" pci_busid="0000:81:00.0" pci_type="0200 [1d0f:efa1]"><object type="OSDev" name="eth0" osdev_type="2"/></object>
 </object>
</object></topology>
