#include "launcher/bench/candidates.h"

#include <math.h>

/* The likelier gains come first, in case the budget runs out. */
const struct tunable tunables[] = {
    {NCCL_ON_SOCKETS, "sockets", "NCCL_SOCKET_NTHREADS=4 NCCL_NSOCKS_PERTHREAD=1"},
    {NCCL_ON_RDMA, "queue pairs", "NCCL_IB_QPS_PER_CONNECTION=4"},
    {NCCL_ON_ANY, "channels", "NCCL_MIN_NCHANNELS=8"},
    {NCCL_ON_SOCKETS, "sockets", "NCCL_SOCKET_NTHREADS=2 NCCL_NSOCKS_PERTHREAD=2"},
    {NCCL_ON_SOCKETS, "sockets", "NCCL_SOCKET_NTHREADS=4 NCCL_NSOCKS_PERTHREAD=4"},
    {NCCL_ON_SOCKETS, "sockets", "NCCL_SOCKET_NTHREADS=8 NCCL_NSOCKS_PERTHREAD=2"},
    {NCCL_ON_RDMA, "queue pairs", "NCCL_IB_QPS_PER_CONNECTION=2"},
    {NCCL_ON_RDMA, "queue pairs", "NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_SPLIT_DATA_ON_QPS=1"},
    {NCCL_ON_RDMA, "routing", "NCCL_IB_ADAPTIVE_ROUTING=1"}, /* the default on InfiniBand alone */
    {NCCL_ON_RDMA, "routing", "NCCL_IB_ADAPTIVE_ROUTING=0"},
    {NCCL_ON_ANY, "channels", "NCCL_MIN_NCHANNELS=16"},
    {NCCL_ON_ANY, "channels", "NCCL_MIN_NCHANNELS=4"},
    {NCCL_ON_RDMA, "channels", "NCCL_MIN_NCHANNELS=32"},
    {NCCL_ON_ANY, "buffers", "NCCL_BUFFSIZE=16777216"},
    {MPI_ON_TCP, "sockets", "OMPI_MCA_btl_tcp_links=2"},
    {MPI_ON_TCP, "sockets", "OMPI_MCA_btl_tcp_links=4"},
    {MPI_ON_TCP, "fragments", "OMPI_MCA_btl_tcp_max_send_size=1048576"},
    {MPI_ON_RDMA, "rails", "UCX_MAX_RNDV_RAILS=4"},
    {MPI_ON_RDMA, "rails", "UCX_MAX_RNDV_RAILS=1"},
    {MPI_ON_RDMA, "scheme", "UCX_RNDV_SCHEME=put_zcopy"},
};

const size_t tunable_count = COUNT_OF(tunables);

struct gain estimate_gain(const double *baselines, const double *candidates, size_t pairs)
{
    /* The 99th percentile, from 2 degrees of freedom on. */
    static const double t[MAX_PAIRS - MIN_PAIRS + 1] = {6.965, 4.541, 3.747, 3.365, 3.143,
                                                        2.998, 2.896, 2.821, 2.764, 2.718};
    double mean = 0, squares = 0;

    if (pairs < MIN_PAIRS || pairs > MAX_PAIRS)
        return (struct gain){.pairs = pairs};
    for (size_t i = 0; i < pairs; i++)
        mean += log(candidates[i] / baselines[i]) / (double)pairs;
    for (size_t i = 0; i < pairs; i++)
        squares += pow(log(candidates[i] / baselines[i]) - mean, 2);

    const double margin = t[pairs - MIN_PAIRS] * sqrt(squares / (double)(pairs * (pairs - 1)));
    return (struct gain){exp(mean), exp(mean - margin), exp(mean + margin), pairs};
}

bool gain_is_significant(const struct gain *gain)
{
    return gain->low > 1 && gain->ratio >= 1.03;
}
