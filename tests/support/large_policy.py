"""A policy worker whose tiny model is large to ZeRO-3, which keeps all of a model under a billion weights gathered."""

from openrlhf.workers.policy import PolicyWorker

# Too few for the whole model, but enough for its largest matrix, or nothing would be fetched ahead.
LIMITS = {
    "stage3_max_live_parameters": 20000,
    "stage3_max_reuse_distance": 8000,
    "stage3_param_persistence_threshold": 0,
}


class LargePolicy(PolicyWorker):
    def init_model_from_pretrained(self, strategy, *args):
        configure = strategy.get_ds_train_config

        def with_limits(*args, **options):
            config = configure(*args, **options)
            config["zero_optimization"] |= LIMITS
            return config

        strategy.get_ds_train_config = with_limits
        return super().init_model_from_pretrained(strategy, *args)

    def buffers(self):
        return list(self.engine.module.buffers())
