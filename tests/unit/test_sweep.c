#include "tests/unit/fixture.h"

#include "launcher/bench/candidates.h"

#include <stdlib.h>

/* How many of 1,000 sweeps would write a profile, where each run varies by 10% and the machine drifts. */
static unsigned profiles_written(double true_ratio, size_t pairs)
{
    double baselines[MAX_PAIRS], candidates[MAX_PAIRS];
    unsigned seed = 1, written = 0;

    for (int sweep = 0; sweep < 1000; sweep++) {
        for (size_t i = 0; i < pairs; i++) {
            baselines[i] = (double)(i + 1) * (0.9 + 0.2 * rand_r(&seed) / RAND_MAX);
            candidates[i] = (double)(i + 1) * (0.9 + 0.2 * rand_r(&seed) / RAND_MAX) * true_ratio;
        }

        const struct gain gain = estimate_gain(baselines, candidates, pairs);
        written += gain_is_significant(&gain);
    }
    return written;
}

TEST(noise_is_seldom_taken_for_a_gain)
{
    for (size_t pairs = MIN_PAIRS; pairs <= MAX_PAIRS; pairs++)
        assert_in_range(profiles_written(1, pairs), 0, 20);
    assert_int_equal(profiles_written(2, MIN_PAIRS - 1), 0);
}

TEST(a_gain_shows_through_noise_and_drift)
{
    assert_in_range(profiles_written(1.15, MAX_PAIRS), 980, 1000);
}

RUN(CASE(noise_is_seldom_taken_for_a_gain), CASE(a_gain_shows_through_noise_and_drift))
