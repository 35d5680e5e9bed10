/* Random scripts, run by bash and read by comm-tune. Whatever comm-tune is sure of must be what bash does. */
#include "tests/unit/fixture.h"

#include "core/inventory/shell/shell.h"
#include "core/runtime/environment_list.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* In these, ^ stands for a variable, % for a value, and ~ for another statement. */
static const char *const values[] = {
    "1",
    "2",
    "3",
    "4",
    "5",
    "6",
    "$^",
    "$^",
    "\"$^\"",
    "${^}",
    "${^:-7}",
    "\"${^:-$^}\"",
    "${^-8}",
    "${^:=9}",
    "${^:+1}",
    "'1'\"2\"",
    "$1",
    "${2:-3}",
    "''",
    "$((^ + 1))",
    "$((^++))",
    "$(echo 4)",
    "`echo 5`",
    "$(echo '6)' | tr -d \")\")",
    "$'7'",
    "${#^}",
    "${^[0]}",
    "$SLURM_NODEID",
    "$HOSTNAME",
    "$(hostname)",
    "$(hostname -s)",
    "`uname -n`",
    "1\\\n2",
};

static const char *const statements[] = {
    "^=%",
    "^=%",
    "^=%",
    "^=%",
    "export ^=%",
    "export ^=% ^=%",
    "export ^",
    "export -n ^",
    "^=% ^=%",
    "^+=%",
    "unset ^",
    "^=% true",
    "declare -i ^=1+2",
    "declare -x ^=%",
    "^=(% %)",
    "^[0]=%",
    "read ^ <<<%",
    "printf -v ^ 3",
    "let ^=4",
    "((^ = 5))",
    ": %",
    "set -- % %",
    "shift",
    "set -a",
    "eval ^=%",
    "eval '^=2'",
    "# ^=%",
    "echo \"^=%; it's\" >/dev/null",
    "cat >/dev/null <<END\n^=%\nEND\n:",
    "~; ~",
    "~ && ~",
    "~ || ~",
    "~ | ~",
    "false && ~",
    "true || ~",
    "! true && ~",
    "echo a | grep -q b && ~",
    "[ % = 1 ] && ~",
    "[[ 1 < 2 && -n % ]] || ~",
    "command -v torchrun >/dev/null && ~",
    "( ~\n)",
    "{ ~\n}",
    "~ &\nwait",
    "if false; then ~\nelse ~\nfi",
    "for ^ in 1 2; do ~\ndone",
    "case % in 1) ~\n;; *) ~\n;; esac",
    "f() { ^=%; }",
    "f() { . ./set.sh; }",
    "f",
    "exported",
    ". ./set.sh",
    "source $(pwd)/set.sh",
    "^=% . ./copy.sh",
    ". ./first.sh 8",
    "bash ./set.sh",
    "cd sub; . $PWD/set.sh; cd ..",
    "echo B=% >made.sh; . ./made.sh",
    "cp set.sh made.sh; . ./made.sh",
    "[ -z % ] && exit 1",
    "false || exit 0",
    "torchrun --help",
    "$(echo .) ./set.sh",
};

static const char *const launches[] = {
    "torchrun --nnodes=2 --node_rank=% x.py",
    "torchrun --nnodes=2 --node_rank=% x.py",
    "^=% ./inner.sh % %",
    ". ./leave.sh; torchrun --nnodes=2 --node_rank=0 x.py",
    "bash inner.sh \"$@\"",
    "bash -c 'torchrun --nnodes=2 --node_rank=$^ x.py'",
    "PET_NODE_RANK=% torchrun --nnodes 2 x.py",
    "O=(--nnodes=2 --role \"a b\" --node_rank=%)\ntorchrun \"${O[@]}\" x.py 2>&1 | cat",
    "O=\"--node_rank=$^\"; exec env ^=% torchrun --nnodes=2 $O x.py",
    "false && torchrun --nnodes=2 --node_rank=1 x.py\ntorchrun --nnodes=2 --node_rank=% x.py",
};

static unsigned seed;

#define PICK(list) (list)[(size_t)rand_r(&seed) % COUNT_OF(list)]

static void expand(struct text *script, const char *pattern, int depth)
{
    for (; *pattern; pattern++)
        if (*pattern == '^')
            text_add(script, "%c", "AABBC"[rand_r(&seed) % 5]);
        else if (*pattern == '%')
            expand(script, PICK(values), depth);
        else if (*pattern == '~')
            expand(script, depth < 2 ? PICK(statements) : "^=%", depth + 1);
        else
            text_add(script, "%c", *pattern);
}

static void write_files(void)
{
    mkdir(arena_format(&arena, "%s/sub", scratch_folder()), 0700);
    scratch_file("set.sh", "A=11\n");
    scratch_file("sub/set.sh", "A=12\n");
    scratch_file("copy.sh", "B=$A\n");
    scratch_file("first.sh", "A=$1\n");
    scratch_file("leave.sh", "[ $SLURM_NODEID = 0 ] || exit 0\n");
    chmod(scratch_file("inner.sh", "#!/bin/bash\ntorchrun --nnodes=2 --node_rank=${A:-${1}} x.py\n"), 0700);
    chmod(scratch_file("torchrun", "#!/bin/sh\nrank=${PET_NODE_RANK:-0}\n"
                                   "for word; do case $word in --node_rank=*) rank=${word#*=} ;; esac; done\n"
                                   "[ $1 = --help ] || printf %s \"$rank\" >&3\n"),
          0700);
}

TEST(a_value_that_is_sure_is_the_one_that_bash_passes)
{
    const size_t scripts = getenv("SOAK") ? 20000 : 300;
    const struct task_context task = {"n2", "n1", 1, 2, 1, 2};
    const char *folder = scratch_folder();
    char *variables = arena_format(&arena,
                                   "PATH=%s:/usr/bin:/bin\nPWD=%s\nSLURM_NODEID=1\nHOSTNAME=n1\nC=13\n"
                                   "BASH_FUNC_exported%%%%=() { B=14; }",
                                   folder, folder);
    const char *run =
        arena_format(&arena, "xargs -d '\\n' -a %s sh -c 'env -i \"$@\" bash job.sh 15' - 3>&1 >/dev/null 2>&1",
                     scratch_file("variables", variables));
    const size_t size = strlen(variables);
    size_t compared = 0, wrong = 0;

    for (char *rest = variables; rest;)
        strsep(&rest, "\n");
    const struct environment job = environment_from_block(&arena, variables, size);

    write_files();
    assert_int_equal(chdir(folder), 0);
    for (size_t i = 0; i < scripts && wrong < 8; i++) {
        struct text script = text_new(&arena);
        char passed[256] = "";

        seed = (unsigned)i;
        expand(&script, i % 3 ? "A=1\nexport B=2\n~\n" : "~\n~\n~\n", 0);
        expand(&script, PICK(launches), 0);
        scratch_file("made.sh", "A=16\n");
        scratch_file("job.sh", script.string);
        const struct rendezvous found =
            find_rendezvous(&arena, &job, &task, (struct strings){(const char *[]){"bash", "job.sh", "15"}, 3});

        if (!found.rank.value || found.rank.is_default || found.rank.is_doubtful || found.is_doubtful)
            continue;
        FILE *bash = popen(run, "r"); /* NOLINT(cert-env33-c): the shell is what is tested */

        passed[fread(passed, 1, sizeof passed - 1, bash)] = '\0';
        if (pclose(bash) != 0)
            continue;
        compared++;
        if (!streq(passed, found.rank.value)) {
            print_error("script %zu passes '%s', not '%s':\n%s\n", i, passed, found.rank.value, script.string);
            wrong++;
        }
    }
    assert_int_equal(wrong, 0);
    assert_in_range(compared, scripts / 5, scripts);
}

RUN(CASE(a_value_that_is_sure_is_the_one_that_bash_passes))
