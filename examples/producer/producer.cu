// A GPU computes 10^6 floats a step, and a serial CPU analysis of them takes four times as long. Four consumer threads
// and a bounded ring of pinned buffers hide the analysis behind the GPU, for a speed-up of at most 5.
//   nvcc -O2 producer.cu -o producer
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <semaphore.h>
#include <thread>
#include <vector>

constexpr int COUNT = 1000000, STEPS = 200, CONSUMERS = 4, SLOTS = 2 * CONSUMERS;

static void check(cudaError_t result)
{
    if (result != cudaSuccess) {
        std::fprintf(stderr, "producer: %s\n", cudaGetErrorString(result));
        std::exit(1);
    }
}

__global__ void compute(float *values, int step, int iterations)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = 0.1f + 0.8f * float((i + step * 7919) % COUNT) / COUNT;

    for (int k = 0; k < iterations; k++)
        x = 3.9f * x * (1 - x);
    if (i < COUNT)
        values[i] = x;
}

// Each value depends on the one before, so one step's analysis cannot be split.
static double analyse(const float *values)
{
    double state = 0;

    for (int i = 0; i < COUNT; i++)
        state = std::sqrt(std::sqrt(state + values[i]) + state * state);
    return state;
}

struct Slot {
    float *host;
    cudaEvent_t filled;
    sem_t free, queued;
};

struct Pipeline {
    Slot slots[SLOTS];
    float *device;
    cudaStream_t stream;
    int iterations = 1000;

    Pipeline()
    {
        check(cudaMalloc(&device, COUNT * sizeof(float)));
        check(cudaStreamCreate(&stream));
        for (Slot &slot : slots) {
            check(cudaMallocHost(&slot.host, COUNT * sizeof(float)));
            check(cudaEventCreateWithFlags(&slot.filled, cudaEventDisableTiming));
            sem_init(&slot.free, 0, 1);
            sem_init(&slot.queued, 0, 0);
        }
    }

    Slot &produce(int step)
    {
        Slot &slot = slots[step % SLOTS];

        compute<<<(COUNT + 255) / 256, 256, 0, stream>>>(device, step, iterations);
        check(cudaMemcpyAsync(slot.host, device, COUNT * sizeof(float), cudaMemcpyDeviceToHost, stream));
        check(cudaEventRecord(slot.filled, stream));
        return slot;
    }
};

template <typename Work> static double seconds(Work work)
{
    const auto start = std::chrono::steady_clock::now();

    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Sizes the GPU's work to a quarter of the analysis, on whatever GPU and CPU this is.
static void calibrate(Pipeline &pipeline)
{
    for (int round = 0; round < 8; round++) {
        double gpu = 1e9, cpu = 1e9;

        for (int step = 0; step < 4; step++) {
            gpu = std::min(gpu, seconds([&] { check(cudaEventSynchronize(pipeline.produce(step).filled)); }));
            cpu = std::min(
                cpu, seconds([&] { [[maybe_unused]] volatile double kept = analyse(pipeline.slots[step].host); }));
        }
        pipeline.iterations = std::max(1, int(pipeline.iterations * cpu / 4 / gpu));
    }
}

static void run_serially(Pipeline &pipeline, std::vector<double> &results)
{
    for (int step = 0; step < STEPS; step++) {
        const Slot &slot = pipeline.produce(step);

        check(cudaEventSynchronize(slot.filled));
        results[step] = analyse(slot.host);
    }
}

// Each consumer gets its own share of the CPUs that comm-tune gave the task.
static void pin(int consumer)
{
    cpu_set_t given, own;

    CPU_ZERO(&own);
    sched_getaffinity(0, sizeof given, &given);
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &given) && seen++ * CONSUMERS / CPU_COUNT(&given) == consumer)
            CPU_SET(cpu, &own);
    pthread_setaffinity_np(pthread_self(), sizeof own, &own);
}

static void run_in_parallel(Pipeline &pipeline, std::vector<double> &results)
{
    std::vector<std::thread> consumers;

    for (int consumer = 0; consumer < CONSUMERS; consumer++) {
        consumers.emplace_back([&, consumer] {
            pin(consumer);
            for (int step = consumer; step < STEPS; step += CONSUMERS) {
                Slot &slot = pipeline.slots[step % SLOTS];

                sem_wait(&slot.queued);
                check(cudaEventSynchronize(slot.filled));
                results[step] = analyse(slot.host);
                sem_post(&slot.free);
            }
        });
    }
    for (int step = 0; step < STEPS; step++) {
        sem_wait(&pipeline.slots[step % SLOTS].free);
        sem_post(&pipeline.produce(step).queued);
    }
    for (std::thread &consumer : consumers)
        consumer.join();
}

int main()
{
    const char *planned = std::getenv("COMM_TUNE_GPU");
    std::vector<double> serial(STEPS), parallel(STEPS);

    check(cudaSetDevice(planned ? std::atoi(planned) : 0));
    Pipeline pipeline;
    calibrate(pipeline);
    const double before = seconds([&] { run_serially(pipeline, serial); });
    const double after = seconds([&] { run_in_parallel(pipeline, parallel); });
    std::printf("producer-%s serial %.3f s, pipelined %.3f s: %.2f times as fast\n",
                serial == parallel ? "ok" : "failed", before, after, before / after);
    return serial != parallel;
}
