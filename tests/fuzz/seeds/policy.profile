
profile=./site
NCCL_IB_TC = 106
[measured a]
nccl = 2.28
