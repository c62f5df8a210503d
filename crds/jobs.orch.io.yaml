# Generated from src/model by: UPDATE_CRDS=1 cargo test --lib crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.orch.io
spec:
  group: orch.io
  names:
    kind: Job
    listKind: JobList
    plural: jobs
    singular: job
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
            enum:
            - orch.io/v1
            description: The version of the API that the object is written for.
          kind:
            type: string
            enum:
            - Job
          metadata:
            type: object
          spec:
            type: object
            properties:
              type:
                description: How its work is scheduled. It cannot change once the job exists.
                type: string
                enum:
                - service
                - batch
                - system
                - sysbatch
              stopped:
                type: boolean
                description: Stops every allocation and keeps the job's history. `orchctl stop job` sets it.
              datacenters:
                type: array
                items:
                  type: string
                description: Where it may run; `*` matches any text. Absent means anywhere.
              constraints:
                type: array
                items:
                  description: A condition that a node must meet.
                  type: object
                  properties:
                    attribute:
                      description: '`node.name`, `node.id`, `node.datacenter`, `attr.<name>` or `meta.<name>`.'
                      type: string
                    operator:
                      description: How the attribute is compared with `value`.
                      type: string
                      enum:
                      - "="
                      - '!='
                      - <
                      - <=
                      - '>'
                      - '>='
                      - regexp
                      - isSet
                      - isNotSet
                    value:
                      description: What to compare with. `isSet` and `isNotSet` take none.
                      type: string
                  required:
                  - attribute
                description: Conditions that a node must meet for every group.
              update:
                type: object
                properties:
                  maxParallel:
                    type: integer
                    minimum: 0
                    description: How many instances may be replaced and not yet healthy at one time.
                  stagger:
                    x-kubernetes-int-or-string: true
                    description: The least time between the starts of two waves.
                  canary:
                    type: integer
                    minimum: 0
                    description: How many instances try the new version before it is promoted.
                  autoPromote:
                    type: boolean
                    description: Promotes as soon as the canaries are healthy.
                  autoRevert:
                    type: boolean
                    description: Goes back to the last stable version when the rollout fails.
                  minHealthyTime:
                    x-kubernetes-int-or-string: true
                    description: How long an instance must run, with its checks passing, to be healthy.
                  healthyDeadline:
                    x-kubernetes-int-or-string: true
                    description: An instance that is not healthy this long after it started is unhealthy.
                  progressDeadline:
                    x-kubernetes-int-or-string: true
                    description: The rollout fails when no further instance has become healthy for this long.
                description: Defaults for each group's `update`. Decoding moves them into the groups.
              groups:
                type: array
                items:
                  description: Tasks that run together on one node.
                  type: object
                  properties:
                    name:
                      description: Unique within the job.
                      type: string
                    count:
                      description: How many instances to run. Absent keeps the count that the group has, or 1 for a new group. System and sysbatch jobs have none.
                      type: integer
                      minimum: 0
                    constraints:
                      description: Conditions that a node must meet, beside the job's.
                      type: array
                      items:
                        description: A condition that a node must meet.
                        type: object
                        properties:
                          attribute:
                            description: '`node.name`, `node.id`, `node.datacenter`, `attr.<name>` or `meta.<name>`.'
                            type: string
                          operator:
                            description: How the attribute is compared with `value`.
                            type: string
                            enum:
                            - "="
                            - '!='
                            - <
                            - <=
                            - '>'
                            - '>='
                            - regexp
                            - isSet
                            - isNotSet
                          value:
                            description: What to compare with. `isSet` and `isNotSet` take none.
                            type: string
                        required:
                        - attribute
                    ports:
                      description: Host ports to reserve for each instance.
                      type: array
                      items:
                        description: A host port, given to tasks as `ORCH_PORT_<name>`.
                        type: object
                        properties:
                          name:
                            description: Unique within the group.
                            type: string
                          static:
                            description: Pins the host port. Absent picks a free one from the node's range.
                            type: integer
                            minimum: 0
                            maximum: 65535
                          to:
                            description: The port inside a container that the host port leads to. Absent means the same number.
                            type: integer
                            minimum: 0
                            maximum: 65535
                        required:
                        - name
                    services:
                      description: What each instance serves, and how to check it.
                      type: array
                      items:
                        description: Something that a group serves.
                        type: object
                        properties:
                          name:
                            description: Unique within the group.
                            type: string
                          port:
                            description: The name of the group's port that it listens on.
                            type: string
                          checks:
                            description: An instance is healthy only while all of these pass.
                            type: array
                            items:
                              description: A test that the agent repeats. It has exactly one of `http`, `tcp` and `command`.
                              type: object
                              properties:
                                http:
                                  description: Passes on a 2xx answer from the service's port.
                                  type: object
                                  properties:
                                    path:
                                      description: The path to ask for.
                                      type: string
                                tcp:
                                  description: 'Passes when the service''s port accepts a connection. Write `tcp: {}`.'
                                  type: object
                                command:
                                  description: Passes when a command exits with 0.
                                  type: object
                                  properties:
                                    command:
                                      description: The program.
                                      type: string
                                    args:
                                      description: Its arguments.
                                      type: array
                                      items:
                                        type: string
                                  required:
                                  - command
                                task:
                                  description: The task in which a command runs, and that `restartAfter` restarts. Absent restarts every task; a command check needs it when the group has several.
                                  type: string
                                interval:
                                  description: The time between two runs.
                                  x-kubernetes-int-or-string: true
                                timeout:
                                  description: A run that takes longer fails.
                                  x-kubernetes-int-or-string: true
                                restartAfter:
                                  description: Restarts the task, under its restart policy, after this many failures in a row. 0 never does.
                                  type: integer
                                  minimum: 0
                                grace:
                                  description: How long after the task starts failures do not count towards `restartAfter`.
                                  x-kubernetes-int-or-string: true
                        required:
                        - name
                    update:
                      description: How a new version is rolled out. Only for service and system jobs.
                      type: object
                      properties:
                        maxParallel:
                          description: How many instances may be replaced and not yet healthy at one time.
                          type: integer
                          minimum: 0
                        stagger:
                          description: The least time between the starts of two waves.
                          x-kubernetes-int-or-string: true
                        canary:
                          description: How many instances try the new version before it is promoted.
                          type: integer
                          minimum: 0
                        autoPromote:
                          description: Promotes as soon as the canaries are healthy.
                          type: boolean
                        autoRevert:
                          description: Goes back to the last stable version when the rollout fails.
                          type: boolean
                        minHealthyTime:
                          description: How long an instance must run, with its checks passing, to be healthy.
                          x-kubernetes-int-or-string: true
                        healthyDeadline:
                          description: An instance that is not healthy this long after it started is unhealthy.
                          x-kubernetes-int-or-string: true
                        progressDeadline:
                          description: The rollout fails when no further instance has become healthy for this long.
                          x-kubernetes-int-or-string: true
                    restart:
                      description: Defaults for each task's `restart`. Decoding moves them into the tasks.
                      type: object
                      properties:
                        attempts:
                          description: How many restarts are allowed within `interval`.
                          type: integer
                          minimum: 0
                        interval:
                          description: The window over which restarts are counted.
                          x-kubernetes-int-or-string: true
                        delay:
                          description: The wait before a restart, to which up to a quarter is added at random.
                          x-kubernetes-int-or-string: true
                        mode:
                          description: What happens when the attempts are used up.
                          type: string
                          enum:
                          - fail
                          - delay
                    reschedule:
                      description: When a failed instance is replaced by a new one.
                      type: object
                      properties:
                        unlimited:
                          description: Never gives up. Setting `attempts` turns it off.
                          type: boolean
                        attempts:
                          description: How many replacements are allowed within `interval`.
                          type: integer
                          minimum: 0
                        interval:
                          description: The window over which replacements are counted. An allocation that ran this long also resets the delay.
                          x-kubernetes-int-or-string: true
                        delay:
                          description: The wait before the first replacement.
                          x-kubernetes-int-or-string: true
                        delayFunction:
                          description: How the wait grows with each failure in a row.
                          type: string
                          enum:
                          - constant
                          - exponential
                          - fibonacci
                        maxDelay:
                          description: The longest wait.
                          x-kubernetes-int-or-string: true
                    migrate:
                      description: How instances leave a draining node. Only for service jobs.
                      type: object
                      properties:
                        maxParallel:
                          description: How many instances may be moving at one time, across all draining nodes.
                          type: integer
                          minimum: 0
                        stopFirst:
                          description: Ends the old instance before starting the new one, instead of waiting for a healthy stand-in.
                          type: boolean
                    disconnect:
                      description: What happens to instances on a node that goes silent.
                      type: object
                      properties:
                        lostAfter:
                          description: How long they stay `Unknown`, and may come back, before they are `Lost`.
                          x-kubernetes-int-or-string: true
                        replace:
                          description: 'False says that an instance must never run twice: it stays `Unknown` until its node returns or is deleted, and in updates and drains it ends before its successor starts.'
                          type: boolean
                        keep:
                          description: Which one stays when the node returns and both are fit to serve.
                          type: string
                          enum:
                          - original
                          - replacement
                        stopAfter:
                          description: Has an agent that is cut off from etcd for this long stop them itself. 0 never does.
                          x-kubernetes-int-or-string: true
                    tasks:
                      description: The programs to run.
                      type: array
                      items:
                        description: One program. It has exactly one of `process` and `docker`.
                        type: object
                        properties:
                          name:
                            description: Unique within the group.
                            type: string
                          process:
                            description: Runs it as a process on the node.
                            type: object
                            properties:
                              command:
                                description: 'The program: a path, or a name to find on `PATH`.'
                                type: string
                              args:
                                description: Its arguments.
                                type: array
                                items:
                                  type: string
                              sandbox:
                                description: 'Must be false: process tasks cannot be sandboxed yet.'
                                type: boolean
                            required:
                            - command
                          docker:
                            description: Runs it as a Docker container.
                            type: object
                            properties:
                              image:
                                description: The image, pulled when the node does not have it.
                                type: string
                              command:
                                description: Replaces the image's command.
                                type: string
                              args:
                                description: Follows `command`, or replaces the image's command when there is none.
                                type: array
                                items:
                                  type: string
                              ports:
                                description: The names of the group's ports to publish.
                                type: array
                                items:
                                  type: string
                            required:
                            - image
                          env:
                            description: Environment variables.
                            type: object
                            additionalProperties:
                              type: string
                          resources:
                            description: What to reserve for it.
                            type: object
                            properties:
                              cpu:
                                description: In cores (`0.5`) or thousandths of a core (`500m`).
                                x-kubernetes-int-or-string: true
                              memory:
                                description: With a unit, such as `64Mi`.
                                x-kubernetes-int-or-string: true
                          restart:
                            description: When it is started again on the same node after it exits.
                            type: object
                            properties:
                              attempts:
                                description: How many restarts are allowed within `interval`.
                                type: integer
                                minimum: 0
                              interval:
                                description: The window over which restarts are counted.
                                x-kubernetes-int-or-string: true
                              delay:
                                description: The wait before a restart, to which up to a quarter is added at random.
                                x-kubernetes-int-or-string: true
                              mode:
                                description: What happens when the attempts are used up.
                                type: string
                                enum:
                                - fail
                                - delay
                          killTimeout:
                            description: How long it has between SIGTERM and SIGKILL.
                            x-kubernetes-int-or-string: true
                          logs:
                            description: How much of its output is kept.
                            type: object
                            properties:
                              maxFiles:
                                description: How many files to keep; the oldest goes first.
                                type: integer
                                minimum: 0
                              maxFileSize:
                                description: The size at which a new file is begun.
                                x-kubernetes-int-or-string: true
                        required:
                        - name
                  required:
                  - name
                  - tasks
                description: The sets of tasks that are placed together.
            required:
            - groups
            description: The spec as its author wrote it. [`JobSpec::decode`] gives its meaning.
          status:
            type: object
            properties:
              phase:
                description: Where it is in its life.
                type: string
                enum:
                - Pending
                - Running
                - Dead
              message:
                type: string
                description: The deepest reason why not everything is running. Empty when all is well.
              version:
                type: integer
                minimum: 0
                description: The number of its current version, from 1.
              stable:
                type: boolean
                description: Whether the current version has rolled out successfully.
              stableVersion:
                type: integer
                minimum: 0
                description: The newest version that rolled out successfully.
              observedGeneration:
                type: integer
                minimum: 0
                description: The `metadata.generation` that the rest of this status describes.
              finishedAt:
                type: string
                format: date-time
                description: When it became `Dead`.
              groups:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    desired:
                      type: integer
                      minimum: 0
                      description: The count, or for system jobs the number of matching nodes.
                    queued:
                      type: integer
                      minimum: 0
                      description: Not placed.
                    starting:
                      type: integer
                      minimum: 0
                      description: Placed and not yet running.
                    running:
                      type: integer
                      minimum: 0
                      description: Running.
                    unknown:
                      type: integer
                      minimum: 0
                      description: On a node that is down, and not given up.
                    complete:
                      type: integer
                      minimum: 0
                      description: Finished successfully.
                    failed:
                      type: integer
                      minimum: 0
                      description: Failed, and not replaced yet or never to be.
                    healthy:
                      type: integer
                      minimum: 0
                      description: Running and healthy.
                    extra:
                      type: integer
                      minimum: 0
                      description: Canaries, and instances that a stand-in is taking over from. Beside the slots above.
                    stopping:
                      type: integer
                      minimum: 0
                      description: Asked to stop and not yet stopped. Beside the slots above.
                  required:
                  - desired
                  - queued
                  - starting
                  - running
                  - unknown
                  - complete
                  - failed
                  - healthy
                  - extra
                  - stopping
                  description: How many of a group's slots are in each state. `queued` to `failed` add up to `desired`.
                description: Counts for each group.
              conditions:
                type: array
                items:
                  description: One yes-or-no fact about an object.
                  type: object
                  properties:
                    type:
                      description: What it is about.
                      type: string
                    status:
                      description: '`True` or `False`.'
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The generation that it describes.
                      type: integer
                      minimum: 0
                  required:
                  - type
                  - status
                  - lastTransitionTime
                  - observedGeneration
                description: '`Ready` for service and system jobs; `Complete` and `Failed` for batch work.'
            required:
            - phase
            - version
            - stable
            - observedGeneration
            description: What is happening to it. Ignored when a job is written.
        required:
        - apiVersion
        - kind
        - metadata
        - spec
        description: 'Work to run: a service, a batch, or something for every node.'
