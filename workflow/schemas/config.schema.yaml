# Each description completes the sentence "Use ..." in an error message.
$schema: https://json-schema.org/draft/2020-12/schema

$defs:
  count: &count
    {type: integer, minimum: 1, description: "a whole number, 1 or more"}
  weight: &weight
    {type: number, minimum: 0, description: "a number, 0 or more"}
  text: &text
    {type: string, minLength: 1, description: some text}
  name: &name
    type: string
    pattern: ^[A-Za-z0-9_]+$
    description: a name of letters, digits and underscores
  list: &list
    {type: array, minItems: 1, uniqueItems: true, description: a list of one or more different values}
  names: &names
    {<<: *list, items: *name}
  overlaps: &overlaps
    <<: *list
    items: {type: number, minimum: 0, maximum: 1, description: shares from 0 to 1}
  training: &training
    type: object
    description: "a mapping, such as {steps: 600}"
    additionalProperties: false
    properties:
      width: *count
      batch_size: *count
      steps: *count
      learning_rate: {type: number, exclusiveMinimum: 0, description: a number above 0}
      precision: {enum: [auto, bfloat16, float32], description: one of those}
      common_init: {type: boolean, description: true or false}
      agents_at_once: *count
      compile: {type: boolean, description: true or false}
      latent_dim: *count
      codebook_size: *count
      commitment: *weight
      decay: *weight
      recipe: {enum: [robust, reference], description: one of those}
      beta: *weight

type: object
additionalProperties: false
properties:
  scale: {enum: [smoke, laptop, paper], description: one of those}
  seeds:
    <<: *list
    items: {type: integer, minimum: 0, maximum: 4294967295, description: "whole numbers, 0 or more"}
  datasets: *names
  channels: *names
  figures: *names
  claims: {type: boolean, description: true or false}
  overlaps: *overlaps
  agents: {type: integer, minimum: 2, description: "a whole number, 2 or more"}
  validation_per_class: *count
  data_folder: *text
  training: *training
  paper_network:
    type: object
    additionalProperties: false
    properties: {agents: *count, steps: *count}
  commnet:
    type: object
    additionalProperties:
      type: object
      description: a mapping of the task's settings
      additionalProperties: {type: [number, boolean, string], description: a single value}
  per_dataset:
    type: object
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        path: *text
        figures: *names
        overlaps: *overlaps
        validation_per_class: *count
        training: *training
  sources:
    type: object
    propertyNames: *name
    additionalProperties:
      type: object
      description: "a mapping, such as {path: birds.zip}"
      required: [path]
      additionalProperties: false
      properties: {path: *text, label: *text, title: *text, size: *count}
  own_channels:
    type: object
    propertyNames: *name
    additionalProperties:
      type: string
      pattern: ^\w+(\.\w+)*:\w+$
      description: module:function, such as my_channels:build_noisy
