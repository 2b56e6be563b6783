"""What verifications and audits share: the expert's loop, the job's folder and its sheets."""
