export function Brand() {
  return (
    <p class="brand">
      <img src="assets/icon.svg" alt="" width={24} height={24} />
      Warren
    </p>
  );
}
