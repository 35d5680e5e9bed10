#!/usr/bin/env bats
# Python frames, through the real py-spy.

load helpers
load ../cluster/hangs

@test "why and watch show the Python frames of a stuck rank where py-spy is installed" {
    start_hang_rig 2
    NODES=2 LIMIT=120 torch_job a on sleep 1
    wait_for a ^struck
    use_environment py-spy py-spy
    frames='^ +Python: load_batch \(stall.py:[0-9]+\) < strike \(stall.py:[0-9]+\) < main '
    why a
    says "$frames"
    cancel a
    NODES=2 LIMIT=120 torch_job b kill=3 sleep 1
    killed_for b rank-stuck
    says "$frames"
}
