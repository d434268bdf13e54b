from dllm_tts.cli import main

main()
