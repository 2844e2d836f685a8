"""TL8xx: settings, Lightning, Transformers, Accelerate and PEFT."""
