/* cc allreduce_pmix.c $(pkg-config --cflags --libs commtune) -lnccl -lcudart */
#include "allreduce.h"

int main(void)
{
    commtune_comm comm;
    commtune_error error;

    if (commtune_init_pmix(NULL, &comm, &error) != COMMTUNE_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const int status = all_reduce(&comm);
    commtune_destroy(&comm);
    return status;
}
