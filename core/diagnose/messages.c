#include "core/diagnose/messages.h"

const struct field watch_message_fields[] = {FIELDS(struct watch_message, job, period_ms), END_OF_FIELDS};

const struct field status_message_fields[] = {
    FIELDS(struct status_message, quiet_ms, has_stopped_process, refuses_probes), END_OF_FIELDS};

static const struct field stack_request_fields[] = {FIELDS(struct stack_request, traces, span_ms, with_python),
                                                    END_OF_FIELDS};

const struct field sample_request_fields[] = {FIELDS(struct sample_request, round),
                                              RECORD_FIELD(struct sample_request, stacks, stack_request_fields),
                                              END_OF_FIELDS};
