/* The agent's part in RDMA. A node without RDMA devices does none of this. */
#include "core/agent/agent.h"

#include "core/base/clock.h"
#include "core/base/string.h"
#include "core/survey/folder.h"

struct rdma_chore {
    struct chore chore;
    struct arena arena;
    struct rdma_survey survey;
    bool opens;
    struct verbs_port *ports;
};

static void work(void *context)
{
    struct rdma_chore *task = context;

    survey_rdma(&task->arena, &task->survey, "");
    for (size_t i = 0; task->opens && !task->ports && i < task->survey.port_count; i++)
        if (port_is_active(&task->survey.ports[i]))
            task->ports = verbs_open(&task->arena, &task->survey);
}

void agent_survey_rdma(struct agent *agent)
{
    static struct rdma_chore task; /* its devices stay open until the process ends */

    if (list_folder(&agent->arena, "/sys/class/infiniband").count == 0)
        return;
    task.opens = agent->request.share.tasks < agent->request.world_size;
    chore_start(&task.chore, &agent->loop, work, &task);
    if (!chore_wait(&task.chore, now_ms() + agent->deadlines.reply / 2)) {
        agent->survey.rdma.untested = "a driver did not answer in time";
        return;
    }
    agent->survey.rdma = task.survey;
    agent->verbs_ports = task.ports;
}

static uint64_t setting_number(const struct survey *survey, const char *name, uint64_t limit)
{
    uint64_t number = 0;

    return parse_number(survey_value(survey, name), limit, &number) ? number : 0;
}

void agent_prepare_rails(struct agent *agent, struct rail_prover *rails)
{
    enum { TRIALS_A_DEADLINE = 8, SHORTEST_TRIAL_MS = 100 };
    const struct survey *survey = &agent->survey;
    const uint32_t probe_ms = agent->deadlines.probe;

    *rails = (struct rail_prover){&agent->arena, &agent->loop, &agent->secret, agent->prover->self};
    rails->node = (struct rdma_node){
        .ports = agent->verbs_ports,
        .port_count = agent->verbs_ports ? survey->rdma.port_count : 0,
        .class = {(uint8_t)setting_number(survey, "NCCL_IB_TC", UINT8_MAX),
                  (uint8_t)setting_number(survey, "NCCL_IB_SL", 15),
                  (uint16_t)setting_number(survey, "NCCL_IB_PKEY", UINT16_MAX),
                  (uint8_t)(31 - __builtin_clz(LARGER(probe_ms / DEFAULT_TIMEOUT_MS, 1)))},
        .trial_ms = LARGER(probe_ms / TRIALS_A_DEADLINE, SHORTEST_TRIAL_MS),
        .deadline_ms = agent->deadlines.reply,
    };
}
