"""What a model needs: tracing a script, probing those needs, and answering from a matrix."""
