<system>
 <cpu numaid="0" affinity="00000000,0000000f"><pci busid="0000:00:01.0" class="0x060400">
  <pci busid="0000:01:00.0" class="0x030200" vendor="0x10de"><gpu/></pci>
  <pci busid="0000:02:00.0" class="0x020700"><nic><net name="mlx5_0"/></nic></pci></pci></cpu>
 <cpu numaid="1"><pci busid="0000:03:00.0" class="0x038000" vendor="0x1002" device="0x740f"/></cpu>
</system>
