#include "tests/unit/fixture.h"

#include "core/runtime/text.h"
#include "core/util/os/file.h"

#include <stdlib.h>

static const char *error_for(const char *text)
{
    struct options options = {0};
    struct error error;

    assert_false(options_parse(&options, text, &error));
    return arena_copy(&arena, error.text);
}

TEST(later_options_override_earlier_ones)
{
    struct options options = {0};
    struct error error;

    assert_true(options_parse(&options, "strict,net=ib0,net=10.0.0.0/8,timeout=.25", &error));
    assert_int_equal(options.nets.count, 2);
    assert_true(options_parse(&options, "torch, net=eth0,ignore=no-network", &error));
    assert_int_equal(options.mode, MODE_STRICT);
    assert_int_equal(options.timeout_ms, 250);
    assert_int_equal(options.nets.count, 1);
    assert_true(options.torch && options.ignored[FINDING_NO_NETWORK]);
    assert_true(options_parse(&options, "off", &error) && options_parse(&options, "verbose", &error));
    assert_int_equal(options.mode, MODE_ON);
}

TEST(bad_options_are_refused_with_the_choices)
{
    static const char *const timeouts[] = {
        "", "=", "=0", "=-1", "=nan", "=1e3", "=301", "=1.2.3", "=99999999999999999999"};

    assert_contains(error_for("stric"), "on, strict, repair");
    assert_contains(error_for("verbose=1"), "unknown");
    assert_contains(error_for("ignore=x"), "mtu-black-hole");
    assert_contains(error_for("net=10.0.0.0/33"), "subnet");
    assert_contains(error_for("report="), "file name");
    assert_contains(error_for(arena_format(&arena, "%5000s", "on")), "limit");
    for (size_t i = 0; i < COUNT_OF(timeouts); i++)
        assert_contains(error_for(arena_format(&arena, "timeout%s", timeouts[i])), "seconds from 0.1");
}

TEST(host_lists_expand_and_compress)
{
    static const char *const lists[] = {"n1", "login,n[01-04,07]", "n[8-11]", "n[9,010]", "a,a[1-2],b-[0-1]"};
    struct strings grid = {0};
    struct error error;

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct strings list = {0};

        assert_true(hostlist_expand(&arena, lists[i], &list, &error));
        assert_string_equal(hostlist_compress(&arena, &list), lists[i]);
    }
    assert_true(hostlist_expand(&arena, "r[1-2]n[1-3]-ib", &grid, &error));
    assert_int_equal(grid.count, 6);
    assert_string_equal(grid.items[5], "r2n3-ib");
}

TEST(broken_and_huge_host_lists_are_refused)
{
    static const char *const lists[] = {"n[", "n]", "n[]", "n[3-1]", "n[a]", "n[1-999999999]", "[1-999][1-999]"};
    struct error error;

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        assert_false(hostlist_expand(&arena, lists[i], &(struct strings){0}, &error));
}

TEST(addresses_know_their_subnets)
{
    struct address a, b;

    assert_true(address_parse("10.1.130.7/17", &a) && address_parse("10.1.255.1", &b));
    assert_string_equal(address_subnet(&a).text, "10.1.128.0/17");
    assert_true(address_within(&b, &a) && !address_within(&a, &b));
    assert_true(address_parse("fe80::1/64", &b) && address_needs_scope(&b) && !address_within(&b, &a));
    assert_false(address_parse("10.1.1", &a) || address_parse("::1/129", &a) || address_parse("1.1.1.1/", &a));
}

TEST(text_loses_what_could_forge_a_line)
{
    assert_string_equal(printable(&arena, "a\nb\033[0m \xc3\xa9 \xff\xc0\x80\xc2\x9b"), "a?b?[0m \xc3\xa9 ?????");
}

TEST(files_past_their_limit_are_refused)
{
    struct error error;

    assert_null(read_file("/dev/zero", 65536, NULL, &error));
    assert_contains(error.text, "limit of 64 KiB");
}

TEST(peers_are_mutual_and_all_pairs_up_to_32_nodes)
{
    size_t peers[MAX_PEERS], theirs[MAX_PEERS];

    for (size_t nodes = 2; nodes <= 32; nodes++)
        assert_int_equal(choose_peers(1, nodes, peers), nodes - 1);
    for (size_t nodes = 33; nodes <= MAX_NODES; nodes = nodes * 3 + 1) {
        const size_t count = choose_peers(7, nodes, peers);

        assert_in_range(count, 10, 32);
        assert_int_equal(peers[0], 8);
        for (size_t i = 0; i < count; i++) {
            size_t back = choose_peers(peers[i], nodes, theirs);

            while (back > 0 && theirs[back - 1] != 7)
                back--;
            assert_true(back > 0);
        }
    }
}

RUN(CASE(later_options_override_earlier_ones), CASE(bad_options_are_refused_with_the_choices),
    CASE(host_lists_expand_and_compress), CASE(broken_and_huge_host_lists_are_refused),
    CASE(addresses_know_their_subnets), CASE(text_loses_what_could_forge_a_line),
    CASE(files_past_their_limit_are_refused), CASE(peers_are_mutual_and_all_pairs_up_to_32_nodes))
