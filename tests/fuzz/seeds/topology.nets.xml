<system><cpu numaid="1"><pci busid="0000:01:00.0"/><pci busid="0000:02:00.0"><gpu/></pci>
<pci busid="0000:03:00.0" class="0x020700"><nic><net name="a"/><net name="b"/><net name="a+b"/></nic></pci></cpu><cpu numaid="-1"/></system>
